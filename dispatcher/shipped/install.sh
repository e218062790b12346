# What the workflows run to put a file of pins into their venv: `bash install.sh requirements.txt`.
set -euo pipefail
pins=$(dirname "$0")/$1
python=$RUNNER_TEMP/venv/bin/python

[ -e "$python" ] || python3 -m venv --without-pip "$RUNNER_TEMP/venv"

# Giving the venv a pip of its own takes longer than all the rest, so the machine's does the work if there is one.
# This file is what `pip --python` starts, after it has spent as long on loading itself.
starter=$(python3 -c 'import pip; print(pip.__path__[0])' 2>/dev/null || true)/__pip-runner__.py
if [ -f "$starter" ]; then
  pip=("$python" "$starter")
else
  "$python" -m ensurepip >/dev/null
  pip=("$python" -m pip)
fi

# pip takes one package after the other, so up to four share the list. No two write the same file.
cores=$(nproc)
workers=$((cores < 4 ? cores : 4))
pids=()
for ((worker = 0; worker < workers; worker++)); do
  share=$RUNNER_TEMP/pins-$worker.txt
  awk "NR % $workers == $worker" "$pins" >"$share"
  "${pip[@]}" install --quiet --disable-pip-version-check --no-deps --no-compile --no-cache-dir --ignore-installed \
    --no-warn-script-location --requirement "$share" &
  pids+=($!)
done
for pid in "${pids[@]}"; do
  wait "$pid"
done
