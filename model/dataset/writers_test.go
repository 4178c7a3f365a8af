package dataset_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/dataset"
)

// The files in testdata/writers come from the programs that users export with.

func TestWhatArrowAndDuckDBWrite(t *testing.T) {
	expectLogs(t, []reading{
		{content: fixture(t, "writers/decimal_ids.parquet"), want: "11: 7@0 2.500000000@0"},
		{content: fixture(t, "writers/binary_ids.parquet"), want: "00004120: 09fe@0; 20000041: ff01@0; 41424344: 0a@0"},
		{fixture(t, "writers/binary_ids.parquet"), dataset.Options{Item: "name"}, "00004120: Café@0; 20000041: Mug@0"},
		{content: fixture(t, "writers/small_v2_pages.parquet"), want: "u: 1@0; w: 2@0 3@0; x: 4@0"},
		{content: fixture(t, "writers/text_lists.csv"), want: "u: Mug, red@0 Ann's@0 Cup (big)@0"},
	})
	expectErrors(t, []reading{{content: fixture(t, "writers/struct_lists.csv"), want: "holds records"}})
}

func TestWhatSparkWrites(t *testing.T) {
	for folder, quote := range map[string]string{"spark_csv": "backslash", "spark_lz4": ""} {
		folder = filepath.Join("testdata", "writers", folder)
		for _, paths := range [][]string{{folder}, testkit.Must(filepath.Glob(filepath.Join(folder, "*", "*")))(t)} {
			log := testkit.Must(dataset.Read(t.Context(), paths, dataset.Options{Quote: quote, Label: "name"}))(t)
			if show(log) != "u: a@86400 b@172800" || !slices.Equal(log.Labels, []string{`Best "dad" \ mug`, `12", red`}) {
				t.Errorf("%q: got %s with the labels %q", paths, show(log), log.Labels)
			}
		}
	}
	_, err := dataset.Read(t.Context(), []string{"testdata/writers/spark_csv"}, dataset.Options{})
	testkit.Fails(t, err, "Options.Quote=backslash")
}
