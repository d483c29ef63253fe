# Steps for ci/gpu/run: each has a log in $logs, and a line in the summary.

fail() {
  echo "$*" >&2
  return 1
}

# limited COMMAND... runs a program for at most $limit seconds, and a little more for Go tests to print
# their stacks. It ends the program if the step is stopped.
limited() {
  timeout -v -k 10 $((limit + 5)) "$@" </dev/null &
  trap 'kill $! 2>/dev/null; exit 143' TERM
  wait $!
}

# record NAME STATUS SECONDS
record() {
  local result=ok
  (($2 == 0)) || result="FAIL($2)"
  printf '%-9s %4ds  %s\n' "$result" "$3" "$1" >>"$work/summary"
}

# spawn NAME COMMAND... starts a step in the background, where `wait` waits for it.
spawn() {
  (
    step_name=$1 start=$SECONDS
    trap 'record "$step_name" $? $((SECONDS - start))' EXIT
    "${@:2}"
  ) >"$logs/$1.log" 2>&1 &
}

# step NAME COMMAND... runs a step, and returns its status.
step() {
  spawn "$@"
  wait $!
}

# Prints the tail of each failed log and then the summary, and fails if any step did.
summarise() {
  local result name failures=0
  while read -r result _ name; do
    [[ $result != ok ]] || continue
    failures=$((failures + 1))
    [[ -s $logs/$name.log ]] || continue
    echo "== $name.log: its first failed tests, if any, and its end"
    { grep -a -m 5 -e '--- FAIL' "$logs/$name.log"; tail -n 12 "$logs/$name.log"; } | tr -d '\0' | cut -c 1-200
  done <"$work/summary"
  echo "== summary: $failures failed in ${SECONDS}s; the logs are in $logs"
  cat "$work/summary"
  ((failures == 0))
}
