package launch

import "os"

// This is for a program in another language, whose ranks do not end by returning from a function.

// OnCPU reports whether a target, or else the environment, rules out a GPU.
func OnCPU(target Target) bool {
	_ = fromEnvironment(&target, "FERRY_DEVICE", TargetNames[AutoTarget:]...) // joining reports a wrong value
	return target == CPU
}

// Abort ends the job as an error that leaves Run does, and does not return.
func Abort(err error) {
	if live := liveMembers(); len(live) > 0 {
		live[0].abort(err)
	}
	report(err)
	os.Exit(1)
}
