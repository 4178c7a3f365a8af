package kernels

// WriteCache copies keys, values and times into a [Cache]: row t goes to the cache's
// row Rows[t], or nowhere if that is outside it. No two rows may go to one place.
type WriteCache struct {
	K, V  Tensor // float [T, any]
	Times Tensor // I64 [1, T]; given exactly when Cache.Times is
	Rows  Tensor // I32 [1, T]
	Cache Cache
	Live  Tensor
}

// servingOperations are those of a Device that only a cache needs.
type servingOperations interface {
	WriteCache(WriteCache) error
}
