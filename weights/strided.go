package weights

// gather copies the elements of a strided view into row-major order. Strides count
// elements of the given width, and the view must lie within source.
func gather(source []byte, width int, shape, strides []int) []byte {
	size := width * Tensor{Shape: shape}.Len()
	if size == 0 {
		return []byte{}
	}
	run, shape := contiguousRun(shape, strides)
	out := make([]byte, 0, size)
	var walk func(axis, offset int)
	walk = func(axis, offset int) {
		if axis == len(shape) {
			out = append(out, source[offset*width:][:run*width]...)
			return
		}
		for i := range shape[axis] {
			walk(axis+1, offset+i*strides[axis])
		}
	}
	walk(0, 0)
	return out
}

// contiguousRun splits a view into its trailing axes, whose run elements lie side by
// side, and the outer axes that remain.
func contiguousRun(shape, strides []int) (run int, outer []int) {
	run = 1
	axes := len(shape)
	for axes > 0 && (shape[axes-1] == 1 || strides[axes-1] == run) {
		axes--
		run *= shape[axes]
	}
	return run, shape[:axes]
}
