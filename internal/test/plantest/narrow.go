package plantest

// narrows reports whether T is one of the drawn types that can travel at half their width.
func narrows[T any]() bool {
	switch any(*new(T)).(type) {
	case float64, complex128, [3]float64:
		return true
	}
	return false
}

// arriving returns a value as it is once it has followed one of the model's edges.
func arriving[T any](m Model, x T) T {
	if !m.narrow {
		return x
	}
	switch p := any(&x).(type) {
	case *float64:
		*p = float64(float32(*p))
	case *complex128:
		*p = complex128(complex64(*p))
	case *[3]float64:
		*p = [3]float64{arriving(m, p[0]), arriving(m, p[1]), arriving(m, p[2])}
	}
	return x
}
