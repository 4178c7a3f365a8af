package vocab

import (
	"fmt"
	"strings"

	"github.com/transducer/transducer/weights"
)

// The names of the vocabulary's tensors. A list of texts is their bytes end to
// end, beside a tensor of their lengths.
const (
	idsName       = "vocabulary.ids"
	labelsName    = "vocabulary.labels"
	countsName    = "vocabulary.counts"
	retiredName   = "vocabulary.retired"
	untrainedName = "vocabulary.untrained"
	lengthsSuffix = "_lengths"
)

// Store adds the vocabulary to a file's tensors.
func (v *Vocabulary) Store(tensors map[string]weights.Tensor) {
	StoreTexts(tensors, idsName, v.IDs)
	if v.Labels != nil {
		StoreTexts(tensors, labelsName, v.Labels)
	}
	if v.Counts != nil {
		tensors[countsName] = weights.FromInt64(v.Counts)
	}
	if v.Untrained != nil {
		flags := make([]byte, v.Len())
		for item, untrained := range v.Untrained {
			if untrained {
				flags[item] = 1
			}
		}
		tensors[untrainedName] = weights.FromBytes(flags)
	}
	if v.Retired > 0 {
		tensors[retiredName] = weights.FromInt64([]int64{int64(v.Retired)})
	}
}

// Load is the reverse of Store.
func Load(tensors map[string]weights.Tensor) (*Vocabulary, error) {
	ids, err := LoadTexts(tensors, idsName)
	if err != nil {
		return nil, err
	}
	var labels []string
	if _, found := tensors[labelsName]; found {
		if labels, err = LoadTexts(tensors, labelsName); err != nil {
			return nil, err
		}
	}
	var counts []int64
	if _, found := tensors[countsName]; found {
		if counts, err = LoadIntegers(tensors, countsName); err != nil {
			return nil, err
		}
	}
	v, err := New(ids, labels, counts)
	if err != nil {
		return nil, err
	}
	if flags, found := tensors[untrainedName]; found {
		if len(flags.Data) != len(ids) {
			return nil, fmt.Errorf("tensor %q is not a byte for each of the %d items", untrainedName, len(ids))
		}
		for _, flag := range flags.Data {
			v.Untrained = append(v.Untrained, flag != 0)
		}
	}
	if _, found := tensors[retiredName]; !found {
		return v, nil
	}
	retired, err := LoadIntegers(tensors, retiredName)
	if err != nil {
		return nil, err
	}
	if len(retired) != 1 || retired[0] < 0 || retired[0] >= int64(len(ids)) {
		return nil, fmt.Errorf("tensor %q is not one number below the %d items", retiredName, len(ids))
	}
	v.Retired = int(retired[0])
	return v, nil
}

// StoreTexts adds a list of texts to a file's tensors.
func StoreTexts(tensors map[string]weights.Tensor, name string, texts []string) {
	lengths := make([]int64, len(texts))
	for i, text := range texts {
		lengths[i] = int64(len(text))
	}
	tensors[name] = weights.FromBytes([]byte(strings.Join(texts, "")))
	tensors[name+lengthsSuffix] = weights.FromInt64(lengths)
}

// LoadTexts is the reverse of StoreTexts.
func LoadTexts(tensors map[string]weights.Tensor, name string) ([]string, error) {
	blob, found := tensors[name]
	if !found {
		return nil, fmt.Errorf("tensor %q is missing", name)
	}
	lengths, err := LoadIntegers(tensors, name+lengthsSuffix)
	if err != nil {
		return nil, err
	}
	rest, texts := string(blob.Data), make([]string, 0, len(lengths))
	for _, length := range lengths {
		if length < 0 || length > int64(len(rest)) {
			break
		}
		texts, rest = append(texts, rest[:length]), rest[length:]
	}
	if rest != "" || len(texts) != len(lengths) {
		return nil, fmt.Errorf("tensor %q does not match its lengths", name)
	}
	return texts, nil
}

// LoadIntegers returns the values of a tensor that must be there.
func LoadIntegers(tensors map[string]weights.Tensor, name string) ([]int64, error) {
	tensor, found := tensors[name]
	if !found {
		return nil, fmt.Errorf("tensor %q is missing", name)
	}
	values, err := tensor.Int64()
	if err != nil {
		return nil, fmt.Errorf("tensor %q: %w", name, err)
	}
	return values, nil
}
