package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/transducer/transducer/model/serve"
)

var namedFile = regexp.MustCompile(`^([\w-]+)=(.+)$`)

// cutName divides NAME=FILE. A path that exists, such as day=1/shop.model, has no name.
func cutName(flag string) (name, path string) {
	parts := namedFile.FindStringSubmatch(flag)
	if _, err := os.Stat(flag); err == nil || parts == nil {
		return "", flag
	}
	return parts[1], parts[2]
}

func (c *serveCommand) modelFiles() ([]serve.ModelFile, error) {
	files := make([]serve.ModelFile, len(c.Model))
	for i, flag := range c.Model {
		if files[i].Name, files[i].Path = cutName(flag); files[i].Name == "" && len(files) > 1 {
			return nil, fmt.Errorf("--model is given %d times, so each needs a name, as in --model live=%s", len(files), flag)
		}
	}
	for _, flag := range c.Ranker {
		name, path := cutName(flag)
		switch i := slices.IndexFunc(files, func(f serve.ModelFile) bool { return f.Name == name || name == "" && len(files) == 1 }); {
		case path == "":
			return nil, errors.New("--ranker is empty")
		case i < 0:
			return nil, fmt.Errorf("--ranker %s: give the name of one --model before the file, as in --ranker NAME=%s", flag, path)
		case files[i].Ranker != "":
			return nil, fmt.Errorf("--ranker is given twice for %s", files[i].Path)
		default:
			files[i].Ranker = path
		}
	}
	total, given := 0.0, map[string]bool{}
	for _, part := range c.Split {
		name, text, _ := strings.Cut(part, "=")
		name = strings.TrimSpace(name)
		share, err := strconv.ParseFloat(strings.TrimSuffix(strings.TrimSpace(text), "%"), 64)
		switch i := slices.IndexFunc(files, func(f serve.ModelFile) bool { return f.Name == name }); {
		case err != nil || !(share >= 0):
			return nil, fmt.Errorf("--split: %q is not a name and a share, such as live=90", part)
		case i < 0 || name == "":
			return nil, fmt.Errorf("--split: no --model is called %q", name)
		case given[name]:
			return nil, fmt.Errorf("--split gives %s two shares", name)
		default:
			files[i].Share, total, given[name] = share, total+share, true
		}
	}
	if len(c.Split) > 0 && total == 0 {
		return nil, errors.New("--split gives no model a share")
	}
	return files, nil
}

// versions is "7f1f4b27", or "7f1f4b27 as live, 6381f055 as next".
func versions(server *serve.Server, files []serve.ModelFile) string {
	var all []string
	for _, file := range files {
		all = append(all, strings.TrimSuffix(server.Named(file.Name).ID()+" as "+file.Name, " as "))
	}
	return strings.Join(all, ", ")
}
