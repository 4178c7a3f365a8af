package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/transducer/transducer/model"
)

// configFlags make a config in three layers: a preset, a file, then the flags.
type configFlags struct {
	Preset    string   `default:"hstu" placeholder:"NAME" help:"hstu (the default) or hstu-large: the paper's settings for MovieLens-1M."`
	Config    string   `placeholder:"FILE" help:"A JSON object of settings that override the preset's. The flags below override both."`
	Epochs    *int     `placeholder:"N" help:"Passes over the users."`
	MaxLen    *int     `placeholder:"N" help:"How many of a user's newest events the model reads."`
	Dim       *int     `placeholder:"N" help:"The width of item vectors."`
	Blocks    *int     `placeholder:"N" help:"HSTU blocks."`
	Heads     *int     `placeholder:"N" help:"Attention heads in a block."`
	Batch     *int     `placeholder:"N" help:"Users in a step."`
	Negatives *int     `placeholder:"N" help:"Negatives sampled for each event."`
	Dropout   *float32 `placeholder:"P" help:"The dropout rate."`
	Rate      *float32 `placeholder:"R" help:"AdamW's learning rate."`
	Seed      *uint64  `placeholder:"N" help:"Seeds the weights, the order of users, dropout and the negatives."`
}

func (f configFlags) resolve() (model.Config, error) {
	config, err := model.Preset(f.Preset)
	if err != nil {
		return config, usageError{err}
	}
	if f.Config != "" {
		if err := readConfig(f.Config, &config); err != nil {
			return config, err
		}
	}
	flagged := map[string]bool{
		"epochs":    override(&config.Epochs, f.Epochs),
		"max_len":   override(&config.MaxLen, f.MaxLen),
		"dim":       override(&config.Dim, f.Dim),
		"blocks":    override(&config.Blocks, f.Blocks),
		"heads":     override(&config.Heads, f.Heads),
		"batch":     override(&config.Batch, f.Batch),
		"negatives": override(&config.Negatives, f.Negatives),
		"dropout":   override(&config.Dropout, f.Dropout),
		"rate":      override(&config.Rate, f.Rate),
		"seed":      override(&config.Seed, f.Seed),
	}
	err = config.Validate()
	var field *model.FieldError
	switch {
	case err == nil:
		return config, nil
	case errors.As(err, &field) && flagged[field.Field]:
		return config, usagef("--%s: %s", strings.ReplaceAll(field.Field, "_", "-"), field.Message)
	case f.Config != "":
		return config, fmt.Errorf("%s: %w", f.Config, err)
	}
	return config, usageError{err}
}

func override[T any](setting, flag *T) (given bool) {
	if flag != nil {
		*setting = *flag
	}
	return flag != nil
}

const maxConfigBytes = 1 << 20

func readConfig(path string, config *model.Config) error {
	text, err := readText(path, maxConfigBytes)
	if err != nil {
		return err
	}
	lineAt := func(offset int64) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
	var syntax *json.SyntaxError
	var mistyped *json.UnmarshalTypeError
	switch err := json.Unmarshal(text, config); {
	case errors.As(err, &syntax):
		return fmt.Errorf("%s: line %d: not JSON: %w", path, lineAt(syntax.Offset), err)
	case errors.As(err, &mistyped) && mistyped.Field != "":
		return fmt.Errorf("%s: line %d: %s must be %s, not a JSON %s", path, lineAt(mistyped.Offset), mistyped.Field, describeKind(mistyped.Type.Kind()), mistyped.Value)
	case err != nil:
		return fmt.Errorf(`%s must hold one object, such as {"dim": 64, "epochs": 20}`, path)
	}
	strict := json.NewDecoder(bytes.NewReader(text))
	strict.DisallowUnknownFields()
	if err := strict.Decode(config); err != nil {
		return fmt.Errorf("%s: %s; the settings are %s", path, strings.TrimPrefix(err.Error(), "json: "), strings.Join(settingNames(), ", "))
	}
	return nil
}

func describeKind(kind reflect.Kind) string {
	switch kind {
	case reflect.String:
		return "a string"
	case reflect.Float32:
		return "a number"
	}
	return "a whole number"
}

func settingNames() []string {
	var names []string
	for field := range reflect.TypeFor[model.Config]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
}
