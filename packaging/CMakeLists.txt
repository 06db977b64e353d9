# Paths are relative to the prefix, so that the installed tree can be moved.
install(TARGETS cuwarden cuwarden-fleet DESTINATION bin)
install(FILES cuwarden.service DESTINATION lib/systemd/system)
install(PROGRAMS criu-action hand-over slurm-prolog DESTINATION libexec/cuwarden)
install(FILES cuwarden-fleet.service DESTINATION lib/systemd/system)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME cuwarden.conf)
install(FILES agent.yaml fleet.env ../LICENSE ../README.md DESTINATION share/doc/cuwarden)
install(DIRECTORY ../docs DESTINATION share/doc/cuwarden)
# Where the manual's links lead.
install(PROGRAMS ci-job stock-baseline DESTINATION share/doc/cuwarden/packaging)
install(FILES github-actions.yml gitlab-ci.yml stock-packages.txt
  DESTINATION share/doc/cuwarden/packaging)

install(CODE "set(program \"$<TARGET_FILE:cuwarden>\")")
function(install_generated kind folder name)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${kind})
  install(CODE "execute_process(COMMAND \"\${program}\" generate ${kind} OUTPUT_FILE \"${file}\"
    COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${file} DESTINATION ${folder} RENAME ${name})
endfunction()
install_generated(man share/man/man1 cuwarden.1)
install_generated(bash share/bash-completion/completions cuwarden)
install_generated(zsh share/zsh/site-functions _cuwarden)
install_generated(fish share/fish/vendor_completions.d cuwarden.fish)
