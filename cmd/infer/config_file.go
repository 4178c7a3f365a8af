package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/transducer/transducer/model"
)

const maxConfigBytes = 1 << 20

func readConfig(path string, config *model.Config) error {
	text, err := readText(context.Background(), path, maxConfigBytes)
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
	case reflect.Bool:
		return "true or false"
	case reflect.Float32:
		return "a number"
	}
	return "a whole number"
}

func settingNames() []string {
	var names []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[model.Config]()) {
		names = append(names, settingName(field))
	}
	return names
}
