package kernels

// Cache holds keys and values in pages, as [Pages] lists them. Rows that a batch
// does not list may hold anything.
type Cache struct {
	K, V  Tensor // Capacity.CacheRows rows, otherwise as attention's K and V
	Times Tensor // I64 [1, CacheRows]; given exactly when the cache and a RelativeBias are
}

// WriteCache copies keys, values and times into a [Cache]: row t goes to the cache's
// row Rows[t], or nowhere if that is outside it. No two rows may go to one place.
type WriteCache struct {
	K, V  Tensor // float [T, any]
	Times Tensor // I64 [1, T]; given exactly when Cache.Times is
	Rows  Tensor // I32 [1, T]
	Cache Cache
	Live  Tensor
}
