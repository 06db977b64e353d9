#include "baseline/signature.h"

#include <openssl/evp.h>
#include <openssl/pem.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxKeySize = 64 << 10;
constexpr size_t kMaxSignatureSize = 4096;

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Context = std::unique_ptr<EVP_PKEY_CTX, decltype(&EVP_PKEY_CTX_free)>;

// A machine's openssl.cnf can name providers, which a static program cannot load.
void start_openssl() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
}

const unsigned char* unsigned_data(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* unsigned_space(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

Bio reading(const std::string& text) {
  start_openssl();
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

template <class Write>
Result<std::string> written_by(Write write) {
  const Bio memory(BIO_new(BIO_s_mem()), BIO_free);
  if (!memory || write(memory.get()) != 1) return fail("OpenSSL could not write the key");
  char* text = nullptr;
  const long size = BIO_get_mem_data(memory.get(), &text);
  return std::string(text, size);
}

// Never prompts: signing runs in CI.
int give_password(char* into, int size, int /*writing*/, void* /*context*/) {
  const char* password = getenv("CUWARDEN_KEY_PASSWORD");
  return password != nullptr ? static_cast<int>(std::string_view(password).copy(into, size)) : -1;
}

std::string to_base64(std::string_view bytes) {
  std::string text(2 * bytes.size() + 5, '\0');
  text.resize(
      EVP_EncodeBlock(unsigned_space(text), unsigned_data(bytes), static_cast<int>(bytes.size())));
  return text;
}

// `openssl base64` breaks lines, and `openssl dgst` alone writes plain DER.
std::string signature_bytes(std::string_view signature) {
  constexpr char kDerSequence = 0x30;
  if (signature.starts_with(kDerSequence)) return std::string(signature);
  consume(signature, "\xEF\xBB\xBF");
  const std::string text = join(split(signature, " \t\r\n"), "");
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(unsigned_space(bytes), unsigned_data(text), static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  bytes.resize(std::max(size - padding, 0));
  return bytes;
}

}  // namespace

Key::Key(EVP_PKEY* key) : key_(key, EVP_PKEY_free) {}

Result<Key> Key::checked(EVP_PKEY* key) {
  Key owned(key);
  std::array<char, 64> curve{};
  if (EVP_PKEY_get_group_name(key, curve.data(), curve.size(), nullptr) != 1 ||
      std::string_view(curve.data()) != "prime256v1") {
    return fail("it is not an ECDSA P-256 key; `cuwarden baseline keygen` makes one");
  }
  return owned;
}

Result<Key> Key::generate() {
  start_openssl();
  EVP_PKEY* key = EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256");
  if (key == nullptr) return fail("OpenSSL could not make a key");
  return Key(key);
}

Result<Key> Key::read_public(const std::string& path) {
  const std::string pem = TRY(read_file(path, kMaxKeySize));
  if (pem.find("PRIVATE KEY-----") != std::string::npos) {
    return fail("{}: it is a private key; give its public key instead", path);
  }
  if (pem.find("-----BEGIN") != pem.rfind("-----BEGIN")) {
    return fail("{}: it holds several keys; put each in a file of its own, and repeat --trust",
                path);
  }
  EVP_PKEY* key = PEM_read_bio_PUBKEY(reading(pem).get(), nullptr, give_password, nullptr);
  if (key == nullptr) return fail("{}: it is not a public key in PEM", path);
  return checked(key).about(path);
}

Result<Key> Key::read_private(const std::string& path) {
  const std::string pem = TRY(read_file(path, kMaxKeySize));
  const auto has = [&](const char* words) { return pem.find(words) != std::string::npos; };
  if (has("SIGSTORE PRIVATE KEY") || has("COSIGN PRIVATE KEY")) {
    return fail("{}: only cosign can open this key; sign with `cosign sign-blob`", path);
  }
  EVP_PKEY* key = PEM_read_bio_PrivateKey(reading(pem).get(), nullptr, give_password, nullptr);
  if (key != nullptr) return checked(key).about(path);
  if (has("ENCRYPTED"))
    return fail("{}: it is encrypted; put its password in CUWARDEN_KEY_PASSWORD", path);
  return fail("{}: it is not a private key in PEM", path);
}

Result<std::string> Key::private_pem() const {
  return written_by([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, key_.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

Result<std::string> Key::public_pem() const {
  return written_by([&](BIO* out) { return PEM_write_bio_PUBKEY(out, key_.get()); });
}

Result<std::string> Key::sign(const Digest& digest) const {
  const Context context(EVP_PKEY_CTX_new(key_.get(), nullptr), EVP_PKEY_CTX_free);
  size_t size = kMaxSignatureSize;
  std::string signature(size, '\0');
  if (!context || EVP_PKEY_sign_init(context.get()) != 1 ||
      EVP_PKEY_sign(context.get(), unsigned_space(signature), &size, digest.data(),
                    digest.size()) != 1) {
    return fail("OpenSSL could not sign");
  }
  return to_base64(signature.substr(0, size));
}

bool Key::has_signed(const Digest& digest, std::string_view signature) const {
  const Context context(EVP_PKEY_CTX_new(key_.get(), nullptr), EVP_PKEY_CTX_free);
  const std::string bytes = signature_bytes(signature);
  return context && EVP_PKEY_verify_init(context.get()) == 1 &&
         EVP_PKEY_verify(context.get(), unsigned_data(bytes), bytes.size(), digest.data(),
                         digest.size()) == 1;
}

Result<TrustedKeys> TrustedKeys::read(const std::vector<std::string>& paths) {
  TrustedKeys trusted;
  for (const std::string& path : paths)
    trusted.keys_.emplace_back(path, TRY(Key::read_public(path)));
  return trusted;
}

Result<std::string> read_signature(const std::string& baseline_path) {
  const std::string path = signature_path(baseline_path);
  if (access(path.c_str(), F_OK) != 0)
    return fail("{}: it is not signed: there is no {}", baseline_path, path);
  return read_file(path, kMaxSignatureSize);
}

Result<std::string> TrustedKeys::signer_of(const Digest& baseline,
                                           std::string_view signature) const {
  for (const auto& [name, key] : keys_) {
    if (key.has_signed(baseline, signature)) return name;
  }
  return fail(
      "its signature does not match: it was altered, or signed with a key that is not trusted");
}

}  // namespace cuwarden
