# Stands in for a venv's own `activate`, where people export their secrets.
if [ -n "${BASH_SOURCE:-}" ]; then
    VIRTUAL_ENV=$(CDPATH='' cd -- "$(dirname -- "$BASH_SOURCE")/.." && pwd)
else
    # Other shells do not say which file they are reading, so take the first venv on the PATH.
    VIRTUAL_ENV=$(IFS=:; for bin in $PATH; do if [ -f "$bin/../pyvenv.cfg" ]; then dirname -- "$bin"; break; fi; done)
fi
_PATH_BEFORE_VENV=$PATH
export VIRTUAL_ENV PATH="$VIRTUAL_ENV/bin:$PATH"
hash -r 2>/dev/null

deactivate() {
    PATH=$_PATH_BEFORE_VENV
    unset VIRTUAL_ENV _PATH_BEFORE_VENV
    unset -f deactivate
    hash -r 2>/dev/null
}
