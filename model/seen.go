package model

// Seen says whether the items of a user's history may be recommended to them again.
type Seen string

// The policies for seen items. The empty Seen is the model's own, or SeenDrop for a new model.
const (
	SeenDrop Seen = "drop"
	SeenKeep Seen = "keep"
	// SeenAuto has training choose one of the two from its log.
	SeenAuto Seen = "auto"
)

// chooseSeen returns seen, or fallback if it is empty. It refuses other words.
func chooseSeen(seen, fallback Seen) (Seen, error) {
	switch seen {
	case "":
		return fallback, nil
	case SeenDrop, SeenKeep:
		return seen, nil
	}
	return "", fieldf("seen", "%.40q is neither %q nor %q", seen, SeenDrop, SeenKeep)
}
