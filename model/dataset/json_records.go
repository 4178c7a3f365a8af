package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/valyala/fastjson"
)

const maxJSONKeys = 1 << 16

// jsonFlattener turns objects into columns: {"user":{"id":7},"history":[{"item":"a"}]}
// has the column user.id, and the list history.item.
type jsonFlattener struct {
	// leaf takes a value that is no object, and no list unless it is inside one. In a list, element is its index.
	leaf   func(path []byte, value *fastjson.Value, element int) error
	parser fastjson.Parser
	path   []byte
}

func (j *jsonFlattener) flatten(line []byte) error {
	if line[0] == '[' || string(line) == "{" {
		return errors.New("a JSON log has one whole object on each line; jq -c '.[]' makes that of an array")
	}
	value, err := j.parser.ParseBytes(line)
	if err != nil || value.Type() != fastjson.TypeObject {
		return fmt.Errorf("%s is not one whole JSON object", excerpt(line))
	}
	return j.visit(value, 0, absent)
}

// visit flattens what lies under the first pathLen bytes of the path.
func (j *jsonFlattener) visit(value *fastjson.Value, pathLen, element int) (err error) {
	switch kind := value.Type(); {
	case kind == fastjson.TypeObject:
		value.GetObject().Visit(func(key []byte, inner *fastjson.Value) {
			if j.path = j.path[:pathLen]; pathLen > 0 {
				j.path = append(j.path, '.')
			}
			if j.path = append(j.path, key...); err == nil && len(j.path) <= maxIDBytes {
				err = j.visit(inner, len(j.path), element)
			}
		})
		return err
	case kind == fastjson.TypeArray && element == absent:
		for i, inner := range value.GetArray() {
			if err := j.visit(inner, pathLen, i); err != nil {
				return err
			}
		}
		return nil
	}
	return j.leaf(j.path[:pathLen], value, element)
}

// jsonKeys names the columns of a file's first lines, in the order they appear.
func jsonKeys(lines [][]byte) (names [][]byte, err error) {
	known := map[string]bool{}
	flattener := jsonFlattener{leaf: func(path []byte, value *fastjson.Value, _ int) error {
		if value.Type() != fastjson.TypeArray && !known[string(path)] && len(names) < maxJSONKeys {
			known[string(path)], names = true, append(names, bytes.Clone(path))
		}
		return nil
	}}
	for i, line := range lines {
		if line = trim(line); len(line) > 0 {
			if err := flattener.flatten(line); err != nil {
				return nil, fmt.Errorf("line %d: %w", i+1, err)
			}
		}
	}
	return names, nil
}

// jsonRecords holds the wanted columns of many lines.
type jsonRecords struct {
	flattener jsonFlattener
	wanted    []string
	current   []field // of the line being added

	fields []field // of each record, for each wanted column
	values [][]byte
	text   []byte
}

func newJSONRecords(wanted []string) *jsonRecords {
	j := &jsonRecords{wanted: wanted, current: make([]field, len(wanted))}
	j.flattener.leaf = j.store
	return j
}

func (j *jsonRecords) len() int { return len(j.fields) / len(j.wanted) }

func (j *jsonRecords) at(i int) []field { return j.fields[i*len(j.wanted):][:len(j.wanted)] }

func (j *jsonRecords) reset() { j.fields, j.values, j.text = j.fields[:0], j.values[:0], j.text[:0] }

func (j *jsonRecords) add(line []byte) error {
	for i, f := range j.current {
		j.current[i] = field{values: f.values[:0]}
	}
	if err := j.flattener.flatten(line); err != nil {
		return err
	}
	for _, f := range j.current {
		start := len(j.values)
		j.values = append(j.values, f.values...)
		j.fields = append(j.fields, field{j.values[start:], f.isList})
	}
	return nil
}

func (j *jsonRecords) store(path []byte, value *fastjson.Value, element int) error {
	column := slices.Index(j.wanted, string(path))
	if column < 0 {
		return nil
	}
	f, start := &j.current[column], len(j.text)
	switch value.Type() {
	case fastjson.TypeArray:
		return fmt.Errorf("%s is a list inside a list", excerpt(path))
	case fastjson.TypeNull:
	case fastjson.TypeString:
		j.text = append(j.text, trim(value.GetStringBytes())...)
	default: // a number keeps its digits
		if j.text = value.MarshalTo(j.text); string(j.text[start:]) == "NaN" { // Python's missing value
			j.text = j.text[:start]
		}
	}
	if len(f.values) > max(element, 0) {
		return fmt.Errorf("the key %s is there twice", excerpt(path))
	}
	for len(f.values) < element { // earlier elements lacked the key
		f.values = append(f.values, nil)
	}
	f.values, f.isList = append(f.values, j.text[start:]), element != absent
	return nil
}
