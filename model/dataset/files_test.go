package dataset_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

func writeFolder(t *testing.T, files map[string]string) string {
	folder := t.TempDir()
	for name, content := range files {
		path := filepath.Join(folder, filepath.FromSlash(name))
		testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.Check(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return folder
}

func TestFoldersAndTheirPartitions(t *testing.T) {
	type files = map[string]string
	const want = "u: a@86400 b@172800"
	for name, c := range map[string]struct {
		files   files
		options dataset.Options
	}{
		"every format":     {files: files{"date=1970-01-03/p": `{"user":"u","item":"b"}`, "date=1970-01-02/p": "user,item\nu,a\n", "_SUCCESS": "", "_temporary/0/p": clean, ".p.crc": "\x00"}},
		"Hive's text":      {files: files{"date=1970-01-03/0": "u\x01b\n\\N\x01c\n", "date=1970-01-02/0": "u\x01a\n"}, options: dataset.Options{Header: "no"}},
		"sequences":        {files{"dt=1970-01-03/0": "u b\n", "dt=1970-01-02/0": "u a\n"}, dataset.Options{Format: "sequences", Time: "dt"}},
		"year, month, day": {files: files{"year=1970/month=1/day=3/p": "user,item\nu,b\n", "year=1970/month=01/day=02/p": "user,item\nu,a\n"}},
		"escapes":          {files: files{"ts=1970-01-03 00%3A00%3A00/p": "user,item\nu,b\n", "ts=86400/p": "user,item\nu,a\n"}},
		"the file's time":  {files: files{"ts=1706706300/p": "user,item,time\nu,b,172800\nu,a,86400\n"}},
		"the user":         {files: files{"user=u/p": "item,time\nb,172800\na,86400\n", "user=__HIVE_DEFAULT_PARTITION__/p": "item,time\nc,5\n"}},
		"a condition":      {files{"kind=buy/p": "user,item,time\nu,b,172800\nu,a,86400\n", "kind=view/p": clean}, dataset.Options{Where: []string{"kind=buy"}}},
		"Databricks": {files: files{
			"part-0-tid-1-x": clean, "_started_1": "", "_committed_1": `{"added":["part-0-tid-1-x"],"removed":[]}`,
			"part-0-tid-2-x": "user,item,time\nu,b,172800\nu,a,86400\n", "_started_2": "", "_committed_2": `{"added":["part-0-tid-2-x"],"removed":["part-0-tid-1-x"]}`,
			"part-0-tid-3-x": clean, "_started_3": "",
		}},
	} {
		folder := writeFolder(t, c.files)
		byWildcard := slices.DeleteFunc(testkit.Must(filepath.Glob(filepath.Join(folder, "*")))(t), func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") })
		for _, paths := range [][]string{{folder}, byWildcard} {
			if log, err := dataset.Read(t.Context(), paths, c.options); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if got := show(log); got != want {
				t.Errorf("%s: got %s", name, got)
			}
		}
	}
}

func TestFoldersThatWouldBeMisread(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"give positions":     {"user_id=7/p": "31,1706706300\n"},
		"Delta Lake":         {"_delta_log/0.json": "{}", "p": clean},
		`Options.Time="dt"`:  {"dt=2024-01-31/p": "user,item\nu,a\n"},
		"Options.Time=4+3":   {"date=2024-01-31/p": "user,item,time\nu,a,13:05\n"},
		"x.csv.gz is a copy": {"x.csv": clean + "u3,c,30\n", "x.csv.gz": gzipped(t, clean)},
		"y.jsonl is a copy":  {"x.csv": clean, "y.jsonl": timedForms(t)["requests"]},
	} {
		_, err := dataset.Read(t.Context(), []string{writeFolder(t, files)}, dataset.Options{})
		testkit.Fails(t, err, want)
	}
}

func TestFilesThatOnlyLookAlikeAreRead(t *testing.T) {
	for _, files := range []map[string]string{
		{"kind=view/p": clean, "kind=buy/p": clean},
		{"x.csv": clean, "x.csv.gz": gzipped(t, strings.ReplaceAll(clean, "u2", "u3"))},
	} {
		if log := testkit.Must(dataset.Read(t.Context(), []string{writeFolder(t, files)}, dataset.Options{}))(t); log.Events() != 6 {
			t.Errorf("got %s", show(log))
		}
	}
}

func TestEmptyFilesAreNamed(t *testing.T) {
	log := read(t, dataset.Options{}, clean, "", "user,item,date,time\n\n", parquetOf(t, []flatRow{}))
	expectInSummary(t, log, "no rows in 3 files: ", "log2.csv, ", "log3.csv, ", "log4.csv")
}
