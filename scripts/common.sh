# shellcheck shell=bash disable=SC2034
# Shared by the scripts.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${CUWARDEN_BUILD:-$root/build}
# NVIDIA's files and the test tools stay outside the checkout.
inputs=${CUWARDEN_INPUTS:-${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/cuwarden}
python=$inputs/venv/bin/python

say() {
  printf '%s\n' "$*" >&2
}

# apt-get gives up if another is at work, so scripts that run side by side take turns.
apt_in_turn=(flock /etc/apt apt-get -qq)

# Installs those of the given Debian packages that are missing.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu. If a step fails, install the equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "Ask an administrator to run: apt-get install ${missing[*]}"
      return 1
    fi
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" "${apt_in_turn[@]}" update &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      "${apt_in_turn[@]}" install -y --no-remove --no-install-recommends "${missing[@]}" >/dev/null
}

# need_python_packages NAME [ENVIRONMENT] installs tests/requirements/NAME.txt, once for each version
# of it.
need_python_packages() {
  local list=$root/tests/requirements/$1.txt venv=$inputs/${2:-venv}
  local stamp=$venv/$1.installed
  cmp -s "$list" "$stamp" && return
  if [[ ! -x $venv/bin/pip ]]; then
    need_packages python3 python3-venv && python3 -m venv "$venv" || return
  fi
  say "Installing the Python packages of tests/requirements/$1.txt"
  "$venv/bin/python" -m pip install --quiet -r "$list" && cp "$list" "$stamp"
}

# conda_create FOLDER ARGUMENT... makes an environment of conda-forge's packages.
conda_create() {
  local conda
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    say "Cannot install ${*:2}: that needs micromamba, mamba or conda."
    return 1
  fi
  CONDA_OVERRIDE_CUDA=13.0 "$conda" create --yes --quiet --prefix "$1" \
    --override-channels --channel conda-forge "${@:2}" >/dev/null
}

# need_conda_packages FOLDER SPEC... unpacks conda-forge packages, without what they depend on.
need_conda_packages() {
  local folder=$inputs/$1
  [[ $(cat "$folder/.installed" 2>/dev/null) == "${*:2}" ]] && return
  say "Installing ${*:2}"
  rm -rf "$folder"
  conda_create "$folder" --no-deps "${@:2}" && echo "${*:2}" >"$folder/.installed"
}

# need_unpacked_packages FOLDER PACKAGE... unpacks Debian packages of servers. Installing them
# would start them as services of the machine.
need_unpacked_packages() {
  local folder=$inputs/$1 file
  [[ $(cat "$folder/.installed" 2>/dev/null) == "${*:2}" ]] && return
  say "Unpacking ${*:2}"
  rm -rf "$folder" && mkdir -p "$folder" || return
  if ((EUID == 0)); then "${apt_in_turn[@]}" update; fi
  (cd "$folder" && "${apt_in_turn[@]}" -o APT::Sandbox::User=root download "${@:2}") || return
  for file in "$folder"/*.deb; do dpkg-deb -x "$file" "$folder" && rm "$file" || return; done
  echo "${*:2}" >"$folder/.installed"
}

# need_packages_from SUFFIX PART FOLDER PACKAGE... does the same for another part of Debian, such as
# "" non-free or -backports main, with lists of its own, so that the machine's sources stay as they are.
need_packages_from() {
  local lists status release
  lists=$(mktemp -d) && mkdir "$lists/partial" || return
  # shellcheck source=/dev/null
  release=$(source /etc/os-release && echo "$VERSION_CODENAME")
  apt-get indextargets --format "deb \$(REPO_URI) $release$1 $2" 'Label: Debian' |
    sort -u >"$lists/sources.list"
  shift 2
  local apt_in_turn=("${apt_in_turn[@]}" -o Dir::Etc::SourceList="$lists/sources.list"
    -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$lists" -o APT::List-Cleanup=0
    -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o APT::Sandbox::User=root)
  need_unpacked_packages "$@"
  status=$?
  rm -rf "$lists"
  return $status
}
