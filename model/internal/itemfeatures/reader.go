package itemfeatures

import (
	"slices"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/model/internal/catalogue"
)

// mostTokens bounds those of one value, and so the cost of a long description.
const mostTokens = 128

// otherFeature is the number of the feature that stands for all of a column's unknown ones. Knots and components follow it.
const otherFeature = 0

// token is a feature that a value has, whether or not a schema knows it.
type token struct {
	key    int64
	weight float32
}

// reader cuts the values of one column into tokens. It is not safe for concurrent use.
type reader struct {
	*column
	values *catalogue.Column
	seed   uint64

	// These are kept to be reused.
	found   []token
	centred []float64
}

func (s *Schema) readers(table *catalogue.Table) (readers []reader) {
	for i := range s.columns {
		c := &s.columns[i]
		readers = append(readers, reader{column: c, values: table.Column(c.Name), seed: hash(0, c.Name)})
	}
	return readers
}

func (c *column) isNumeric() bool { return c.Kind == catalogue.Number || c.Kind == catalogue.Date }

// isDiscrete reports whether a column's features are texts, of which more may come.
func (c *column) isDiscrete() bool { return !c.isNumeric() && c.Kind != catalogue.Vector }

func (r *reader) numbered(number int) int64 { return int64(keyed.Mix(^r.seed + uint64(number))) }

// tokens returns the distinct ones of an item that has a value. They last until the next call.
func (r *reader) tokens(item int) []token {
	r.found = r.found[:0]
	switch r.Kind {
	case catalogue.Text:
		for word := range words(r.values.Text(item)) {
			if !r.addText(word) {
				break
			}
		}
	case catalogue.Category, catalogue.Tags:
		for _, code := range r.values.Codes(item) {
			if !r.addText(fold(r.values.Values[code])) {
				break
			}
		}
	case catalogue.Boolean:
		r.addText(map[bool]string{false: "false", true: "true"}[r.values.Number(item) != 0])
	case catalogue.Vector:
		r.addComponents(r.values.Vector(item))
	default:
		r.addKnots(r.values.Number(item))
	}
	return r.found
}

// addText reports whether there is room for more.
func (r *reader) addText(text string) bool {
	if t := (token{int64(hash(r.seed, text)), 1}); !slices.Contains(r.found, t) {
		r.found = append(r.found, t)
	}
	return len(r.found) < mostTokens
}
