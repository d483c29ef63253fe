package driver

// Absent is the error of a process that simply has no GPU to use, as against a driver that fails.
type Absent struct{ Why error }

func (a Absent) Error() string { return a.Why.Error() }
