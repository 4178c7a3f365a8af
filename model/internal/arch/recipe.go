package arch

// Recipe is the part of a [Config] that departs from the paper's training. The zero Recipe is the paper's.
type Recipe struct{}

func (c Config) validateRecipe() error { return nil }
