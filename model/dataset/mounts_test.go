package dataset_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

func TestAMountedFolder(t *testing.T) {
	options := dataset.Options{Labels: "x://b/names.csv", Mounts: map[string]fs.FS{"x://": fstest.MapFS{
		"b/names.csv":                          {Data: []byte("item,name\na,Mug\n")},
		"b/log/date=1970-01-02/a.csv":          {Data: []byte("user,item\nu,b\n")},
		"b/log/date=1970-01-03/a.csv":          {Data: []byte("user,item\nu,a\n")},
		"b/log/date=1970-01-03/_started_7":     {},
		"b/log/date=1970-01-03/p-tid-7-00.csv": {Data: []byte("user,item\nu,c\n")},
	}}}
	log := testkit.Must(dataset.Read(t.Context(), []string{"x://b/log/"}, options))(t)
	if got := log.History(0); !slices.Equal(got.Items, []int32{1, 0}) || !slices.Equal(got.Times, []int64{86400, 172800}) || log.Labels[0] != "Mug" {
		t.Errorf("%+v, with the labels %q", got, log.Labels)
	}
	for want, paths := range map[string][]string{
		"x://b/log/date=1970-01-02 is named twice": {"x://b/log/date=1970-01-02", "x://b/log"},
		"x://b/absent: file does not exist":        {"x://b/absent"},
		"not a directory":                          {"x://b/names.csv/"},
	} {
		if _, err := dataset.Read(t.Context(), paths, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", paths, err)
		}
	}
}
