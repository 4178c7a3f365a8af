package dataset

import "context"

// ReadOn is Read on some cores, with text in ranges of about the given size.
func ReadOn(ctx context.Context, paths []string, options Options, coreCount, rangeBytes int) (*Log, error) {
	r, err := newReader(options)
	if err != nil {
		return nil, err
	}
	r.cores, r.rangeBytes = cores(coreCount), rangeBytes
	return r.read(ctx, paths)
}
