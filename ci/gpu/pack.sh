# The stage of ci/gpu/run that times gathers and scatters against a device copy.

time_pack() {
  FERRY_TEST_REQUIRE=gpu limited "$work/tests/pack/test" '-test.run=^$' -test.bench=Bandwidth/gpu -test.benchtime=10x
}

# Turns the lines of BenchmarkBandwidth/gpu/CALL/LIST into a row for each call.
pack_table() {
  awk '
    function cell(call, list) { return (call, list) in share ? share[call, list] : "-" }
    /^BenchmarkBandwidth\/gpu\// {
      sub(/-[0-9]+$/, "", $1)
      split($1, name, "/")
      if (!(name[3] in seen)) { seen[name[3]]; calls[++count] = name[3] }
      for (i = 3; i <= NF; i++) if ($i == "%copy") share[name[3], name[4]] = sprintf("%.1f", $(i - 1))
    }
    END {
      format = "%-18s %10s %10s %10s\n"
      printf format, "% of a device copy", "64B runs", "512B runs", "random"
      for (i = 1; i <= count; i++) printf format, calls[i], cell(calls[i], "64B"), cell(calls[i], "512B"), cell(calls[i], "random")
    }'
}

stage_pack() {
  step pack time_pack
  pack_table <"$logs/pack.log" | tee "$logs/pack.txt"
}
