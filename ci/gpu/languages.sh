# The stage of ci/gpu/run for C++ and Python. It needs nvcc, and a python3 with pip, pytest, CuPy, PyTorch and mpi4py.

# gives_heat EXPECTED DEVICE COMMAND... runs one of examples/languages, which must print the error that examples/heat has.
gives_heat() {
  local output status=0
  output=$("${@:3}") || status=$?
  echo "$output"
  ((status == 0)) || return $status
  awk -v expected="$1" -v line="ranks on $2: max error" '
    index($0, line) { found++; off = $NF / expected - 1 }
    END { exit !(found == 1 && off < 1e-7 && off > -1e-7) }' <<<"$output" || {
    echo "it should print, once: ranks on $2: max error $1" >&2
    return 1
  }
}

# beside HOW RANKS COMMAND... is launch for a job that runs beside others, which would all be bound to the first cores.
beside() { TMPDIR=$(mktemp -d -p "$work") launch "$1" "$2" --bind-to none "${@:3}"; }

# python_tests HOW RANKS EXPRESSION runs the tests that pytest's -k chooses. Each rank's output is printed in one piece.
python_tests() {
  local status=0 out=$work/$step_name
  cd "$work/languages/python" || return
  FERRY_TEST_REQUIRE=gpu,mpi4py beside "$1" "$2" sh -c 'exec "$@" >"$0.$OMPI_COMM_WORLD_RANK" 2>&1' "$out" \
    python3 -u -m pytest -v --tb=short --color=no --capture=no -o faulthandler_timeout=30 --durations=3 \
    tests/test_{gpu,plans,collectives,arrays,manual}.py -k "$3" || status=$?
  tail -n +1 "$out".*
  return $status
}

cuda_heat() {
  local prefix=$work/languages/prefix
  limited nvcc -O2 -std=c++17 -arch=native -x cu "$work/languages/examples/heat.cpp" -o "$work/heat-cuda" \
    -I"$prefix/include" -L"$prefix/lib" -Xlinker -rpath="$prefix/lib" -lferry || return
  gives_heat "$1" cuda limited "$work/heat-cuda" && gives_heat "$1" cuda beside plain 3 "$work/heat-cuda"
}

stage_languages() {
  local library expected here=$work/languages limit=$((limit < 60 ? limit : 60))
  local -x PYTHONPATH=$here/site${PYTHONPATH:+:$PYTHONPATH} FERRY_TIMEOUT=20 OMP_NUM_THREADS=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
  expected=$(<"$here/expected")
  spawn languages-heat-cuda cuda_heat "$expected"
  step languages-wheel limited python3 -m pip install --no-index --no-deps --target "$here/site" "$here"/ferry-*.whl

  # A capture that fails can spoil its process, so those tests have jobs of their own.
  for library in cupy torch_cuda; do
    spawn "languages-$library-arrays" python_tests plain 2 "$library and not test_gpu and not capture"
    spawn "languages-$library-streams" python_tests plain 2 "$library and test_gpu and not capture"
    spawn "languages-$library-capture" python_tests plain 2 "$library and capture and not own_stream"
    spawn "languages-$library-capture-own" python_tests plain 2 "$library and capture and own_stream"
  done
  spawn languages-heat-cupy gives_heat "$expected" cuda beside plain 2 python3 "$here/examples/heat.py"
  wait

  limit=$((limit / 2))
  step languages-halo-aware launch aware 2 python3 "$here/bench/halo.py" cupy 256
  step languages-halo-staged launch plain 2 python3 "$here/bench/halo.py" cupy 256 --staged
  grep -h -A 4 '^halo of' "$logs"/languages-halo-*.log
}
