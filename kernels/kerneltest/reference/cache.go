package reference

// Place returns cache with each of rows at its place. Places outside the cache are skipped.
func Place(cache, rows Matrix, places []int) Matrix {
	out := cache.Map(Exact)
	for row, place := range places {
		if place >= 0 && place < out.Rows {
			copy(out.Row(place), rows.Row(row))
		}
	}
	return out
}
