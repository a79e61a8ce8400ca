# Condenses the output of go test -v to one line a package, plus the output of each test that
# did not pass. Exits with 1 if a test failed or was skipped, or if none ran.

function keep(test, line) {
	if (!(test in output)) order[++tests] = test
	output[test] = output[test] line "\n"
}

function show(    i) {
	for (i = 1; i <= tests; i++) printf "%s", output[order[i]]
}

/^=== (RUN|PAUSE|CONT|NAME) / { current = $3; next }
/^ *--- PASS: / { passed++; delete output[$3]; current = ""; next }
/^ *--- FAIL: / { failed++; keep($3, $0); current = ""; next }
/^ *--- SKIP: / { skipped++; loud = 1; keep($3, $0); current = ""; next }
/^(PASS|FAIL)$/ { next }

/^(ok  |FAIL|\?   )\t/ {
	if ($1 == "FAIL" || loud) show()
	print
	fflush()
	split("", output)
	tests = loud = 0
	current = ""
	next
}

{ keep(current, $0) }

END {
	show()
	if (skipped) print "A skipped test fails the run."
	printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
	exit (failed || skipped || !passed)
}
