# shellcheck shell=bash
_metalman() {
  mapfile -t COMPREPLY < <(metalman completion --of "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
}
complete -o default -F _metalman metalman
