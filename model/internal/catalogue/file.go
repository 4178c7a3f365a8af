package catalogue

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// A file lists the columns in its metadata. The tensors of each are named by its number, and then by one of these.
const (
	metadataKey = "transducer.catalogue"

	valuesName  = "values"  // the distinct ones of a Category or Tags, or every row's Text
	countsName  = "counts"  // how many codes or vectors each row has
	codesName   = "codes"   // those of all rows, end to end
	numbersName = "numbers" // the bits of float64s
	vectorsName = "vectors"
)

func tensorPrefix(column int) string { return fmt.Sprintf("catalogue.%d.", column) }

// Store adds a table, unless it is nil, to a file.
func (t *Table) Store(file *weights.File) error {
	if t == nil {
		return nil
	}
	text, err := json.Marshal(t.Columns)
	file.Metadata[metadataKey] = string(text)
	for i, c := range t.Columns {
		c.store(file.Tensors, tensorPrefix(i))
	}
	return err
}

func (c *Column) store(tensors map[string]weights.Tensor, prefix string) {
	perRow := make([]int64, c.len())
	switch c.Kind {
	case Text:
		vocab.StoreTexts(tensors, prefix+valuesName, c.texts)
	case Category, Tags:
		var codes []int64
		for row := range perRow {
			perRow[row] = int64(len(c.Codes(row)))
			for _, code := range c.Codes(row) {
				codes = append(codes, int64(code))
			}
		}
		vocab.StoreTexts(tensors, prefix+valuesName, c.Values)
		tensors[prefix+countsName], tensors[prefix+codesName] = weights.FromInt64(perRow), weights.FromInt64(codes)
	case Vector:
		for row, vector := range c.vectors {
			perRow[row] = int64(min(len(vector), 1))
		}
		tensors[prefix+countsName], tensors[prefix+vectorsName] = weights.FromInt64(perRow), weights.FromFloat32(slices.Concat(c.vectors...), c.Filled(), c.Dim)
	default:
		for row, value := range c.numbers {
			perRow[row] = int64(math.Float64bits(value))
		}
		tensors[prefix+numbersName] = weights.FromInt64(perRow)
	}
}

// Load is the reverse of Store, for a model of so many items.
func Load(file *weights.File, items int) (*Table, error) {
	text, found := file.Metadata[metadataKey]
	if !found {
		return nil, nil
	}
	t := &Table{rows: items}
	if err := json.Unmarshal([]byte(text), &t.Columns); err != nil {
		return nil, fmt.Errorf("the catalogue: %w", err)
	}
	for i, c := range t.Columns {
		if c == nil || !slices.Contains(kinds, c.Kind) || i >= MaxColumns {
			return nil, fmt.Errorf("the catalogue's column %d is of no known kind", i+1)
		}
		err := c.load(file, tensorPrefix(i))
		if err == nil && c.len() != items {
			err = errMismatch
		}
		if err != nil {
			return nil, fmt.Errorf("the catalogue's column %.80q: %w", c.Name, err)
		}
	}
	return t, nil
}

var errMismatch = errors.New("its tensors do not fit together, or hold a value that is out of range")

func (c *Column) load(file *weights.File, prefix string) (err error) {
	switch c.Kind {
	case Text:
		c.texts, err = vocab.LoadTexts(file.Tensors, prefix+valuesName)
		return err
	case Category, Tags:
		return c.loadCodes(file, prefix)
	case Vector:
		return c.loadVectors(file, prefix)
	}
	bits, err := vocab.LoadIntegers(file.Tensors, prefix+numbersName)
	c.numbers = make([]float64, len(bits))
	for row := range bits {
		if c.numbers[row] = math.Float64frombits(uint64(bits[row])); math.IsInf(c.numbers[row], 0) {
			return errMismatch
		}
	}
	return err
}

func (c *Column) loadCodes(file *weights.File, prefix string) (err error) {
	counts, countsErr := vocab.LoadIntegers(file.Tensors, prefix+countsName)
	wide, codesErr := vocab.LoadIntegers(file.Tensors, prefix+codesName)
	if c.Values, err = vocab.LoadTexts(file.Tensors, prefix+valuesName); cmp.Or(err, countsErr, codesErr) != nil {
		return cmp.Or(err, countsErr, codesErr)
	}
	codes := make([]int32, len(wide))
	for i, code := range wide {
		if codes[i] = int32(code); code < 0 || code >= int64(len(c.Values)) {
			return errMismatch
		}
	}
	if c.Kind == Tags {
		c.tags, err = split(codes, counts, 1, math.MaxInt32)
		return err
	}
	rows, err := split(codes, counts, 1, 1)
	c.codes = slices.Repeat([]int32{none}, len(rows))
	for row, code := range rows {
		copy(c.codes[row:], code)
	}
	return err
}

func (c *Column) loadVectors(file *weights.File, prefix string) error {
	counts, countsErr := vocab.LoadIntegers(file.Tensors, prefix+countsName)
	values, err := file.Float32(prefix + vectorsName)
	if err := cmp.Or(countsErr, err); err != nil {
		return err
	}
	if c.Dim < 0 || c.Dim > MaxDim || slices.ContainsFunc(values, isNotFinite) {
		return errMismatch
	}
	c.vectors, err = split(values, counts, c.Dim, 1)
	return err
}

// split gives each row its count of runs of a size.
func split[V any](values []V, counts []int64, size int, most int64) ([][]V, error) {
	rows := make([][]V, len(counts))
	for row, count := range counts {
		end := int(count) * size
		if count < 0 || count > most || end > len(values) {
			return nil, errMismatch
		}
		if end > 0 {
			rows[row], values = values[:end:end], values[end:]
		}
	}
	if len(values) > 0 {
		return nil, errMismatch
	}
	return rows, nil
}
