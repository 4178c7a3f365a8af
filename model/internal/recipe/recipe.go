// Package recipe names the words of a configuration's training settings that are not their defaults.
package recipe

// The losses, targets, windows, schedules and optimisers.
const (
	FullLoss       = "full"
	InBatchLoss    = "in-batch"
	PredictBasket  = "basket"
	PredictNew     = "new"
	AllWindows     = "all"
	CosineSchedule = "cosine"
	LinearSchedule = "linear"
	Adagrad        = "adagrad"
)
