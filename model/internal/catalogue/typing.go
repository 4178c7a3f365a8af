package catalogue

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/transducer/transducer/model/internal/invalid"
)

// MaxDim is the length of the longest vector.
const MaxDim = 8192

// typed parses so many rows as a column like c. Its errors name their row.
func (a *Attribute) typed(like Column, rows int, place func(row int) string) (*Column, error) {
	like.Values = nil
	c := like.pick(nil, rows)
	var set func(row int) error
	switch values := (dictionary{}); c.Kind {
	case Category:
		point := a.needlessPoint()
		set = func(row int) error { c.codes[row] = values.code(c, strings.TrimSuffix(a.text(row), point)); return nil }
	case Tags:
		c.Separator = a.separator(c.Separator)
		set = func(row int) error { c.tags[row] = values.codes(c, a.tags(row, c.Separator)); return nil }
	case Text:
		set = func(row int) error { c.texts[row] = a.text(row); return nil }
	case Vector:
		if c.Dim == 0 {
			c.Dim = a.commonLength()
		}
		set = func(row int) (err error) { c.vectors[row], err = a.vectorOf(row, c.Dim); return err }
	default:
		parse := a.parser(c.Kind)
		set = func(row int) (err error) { c.numbers[row], err = scalarOf(a.text(row), c.Kind, parse); return err }
	}
	for row := range rows {
		if err := set(row); err != nil {
			return nil, invalid.Errorf("%s: column %.80q: %w", place(row), a.Name, err)
		}
	}
	return c, nil
}

// needlessPoint is ".0" if every cell is like 7.0, as pandas writes a column of codes with gaps.
func (a *Attribute) needlessPoint() string {
	if a.all(func(cell string) (float64, bool) {
		return 0, len(cell) > 2 && strings.TrimLeft(cell, "0123456789") == ".0"
	}) {
		return ".0"
	}
	return ""
}

// dictionary numbers a column's Values as they appear.
type dictionary map[string]int32

func (d dictionary) code(c *Column, value string) int32 {
	if value == "" {
		return none
	}
	code, known := d[value]
	if !known {
		code = int32(len(c.Values))
		d[value], c.Values = code, append(c.Values, value)
	}
	return code
}

func (d dictionary) codes(c *Column, values []string) (codes []int32) {
	for _, value := range values {
		if code := d.code(c, strings.TrimSpace(value)); code != none {
			codes = append(codes, code)
		}
	}
	slices.Sort(codes)
	return slices.Clip(slices.Compact(codes))
}

func (a *Attribute) parser(kind Kind) func(cell string) (float64, bool) {
	switch kind {
	case Boolean:
		return ParseBoolean
	case Date:
		return parseMoment
	}
	decimalComma := a.hasDecimalComma()
	return func(cell string) (float64, bool) { return parseNumber(cell, decimalComma) }
}

func scalarOf(cell string, kind Kind, parse func(string) (float64, bool)) (float64, error) {
	if isPlaceholder(cell) || kind != Number && isNaN(cell) {
		return math.NaN(), nil
	}
	switch value, ok := parse(cell); {
	case !ok:
		return 0, fmt.Errorf("%.40q is not a %s", cell, kind)
	case !(math.Abs(value) <= math.MaxFloat32):
		return 0, fmt.Errorf("%.40q is not a finite number; if the value is unknown, leave the cell empty or give Options.Missing=%.40s", cell, cell)
	default:
		return value, nil
	}
}

func (a *Attribute) commonLength() (common int) {
	lengths := map[int]int{}
	for _, row := range a.sample() {
		if values, _ := a.vector(row); len(values) > 0 {
			if lengths[len(values)]++; lengths[len(values)] > lengths[common] {
				common = len(values)
			}
		}
	}
	return common
}

func (a *Attribute) vectorOf(row, dim int) ([]float32, error) {
	switch values, ok := a.vector(row); {
	case !ok:
		return nil, fmt.Errorf("%.40q is not a list of numbers", a.text(row))
	case values == nil:
		return nil, nil
	case len(values) > MaxDim:
		return nil, fmt.Errorf("the vector has %d numbers, and the limit is %d", len(values), MaxDim)
	case slices.ContainsFunc(values, isNotFinite):
		return nil, errors.New("the vector has a NaN, an infinity or a gap")
	case len(values) != dim:
		return nil, fmt.Errorf("the vector has %d numbers, and the others have %d", len(values), dim)
	default:
		return values, nil
	}
}

func isNotFinite(value float32) bool { return value-value != 0 }
