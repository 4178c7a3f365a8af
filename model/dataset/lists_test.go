package dataset_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/transducer/transducer/model/dataset"
)

func inCell(column, cell string) string {
	return fmt.Sprintf("user,%s\nu,\"%s\"\n", column, strings.ReplaceAll(cell, `"`, `""`))
}

func TestListsAsProgramsPrintThem(t *testing.T) {
	for _, cell := range []string{
		"[4, 9]", "[4 9]", "[ 4\n  9]", "[4. 9.]", "['4' '9']", `["4","9"]`, "[u'4', u'9']", "[4, None, 9, nan]",
		"[np.int64(4), np.int64(9)]", "[np.str_('4'), np.float64(9.0)]", "[Decimal('4'), tensor(9)]",
		"array([4, 9], dtype=int32)", "tensor([4, 9])", "WrappedArray(4, 9)", "c(4, 9)",
	} {
		expectLogs(t, []reading{
			{content: inCell("items", cell), want: "u: 4@0 9@0"},
			{content: inCell("item", cell), want: "u: 4@0 9@0"},
			{content: fmt.Sprintf(`{"user":"u","item":%q}`, cell), want: "u: 4@0 9@0"},
		})
	}
	expectLogs(t, []reading{
		{content: fixture(t, "cases/list_as_id.csv"), want: "1: 31@0 32@0 33@0; 2: 32@0 34@0; 3: 31@0 33@0 34@0 35@0"},
		{content: inCell("items", `['Mug, red', "Ann's", 'a\'b', 'None']`), want: "u: Mug, red@0 Ann's@0 a'b@0 None@0"},
		{content: inCell("items", `['Road trip' 'x']`), want: "u: Road trip@0 x@0"},
		{content: inCell("items", `["caf\u00e9"]`), want: "u: café@0"},
		{content: inCell("item", `{"a b",c}`) + "v,{d}\n", want: "u: a b@0 c@0; v: d@0"},
		{content: "user,item,time\nu,\"[4, 9]\",\"[Timestamp('1970-01-01 00:00:07+0000', tz='UTC'), np.int64(5)]\"\n", want: "u: 9@5 4@7"},
		// These are single ids.
		{content: "user,item\nu,[REC]\nu,{3F25-04E0}\nu,\"(1, 2)\"\n", want: "u: [REC]@0 {3F25-04E0}@0 (1, 2)@0"},
		{"user,item\nu,1|2\nu,1|2|3\n", dataset.Options{Format: "table"}, "u: 1|2@0 1|2|3@0"},
	})
}

func TestListsThatCannotBeReadNameTheCause(t *testing.T) {
	expectErrors(t, []reading{
		{content: inCell("item", "[4 9 ... 1 3]"), want: "cut short"},
		{content: inCell("items", "[4, 9, ..., 1, 3]"), want: "cut short"},
		{content: inCell("items", "[4, 9, 1..."), want: "cut short"},
		{content: inCell("history", "[{'item': 4, 'ts': 5}, {'item': 9, 'ts': 6}]"), want: "holds records"},
		{content: inCell("item", "[{'item': 4}]"), want: "holds records"},
		{content: inCell("item", "[(4, 5), (9, 6)]"), want: "holds records"},
		{content: inCell("items", "[Row(item=4, ts=5)]"), want: "holds records"},
		{content: inCell("items", "{'a': 4, 'b': 9}"), want: "holds records"},
		{content: "user,item\nu,a\nu,\"[4, 9]\"\n", want: "line 3: the item \"[4, 9]\" in column \"item\" could be one id or a list"},
		{content: "user,item\n" + strings.Repeat("u,[a]\n", 100) + "u,\"[a, b]\"\n", want: "line 102: the item"},
		{content: "user,item\nu,4 9\nv,4 9 1\n", want: "end its name with _list"},
	})
}

func TestAHistoryInEachRowIsRefused(t *testing.T) {
	const repeats = "repeats that of an earlier"
	const recBole = "session_id:token\titem_id_list:token_seq\titem_id:token\ttimestamp:float\n"
	prefixes := dataset.Options{Item: "item_id_list"}
	expectErrors(t, []reading{
		{content: fixture(t, "cases/repeated_history.tsv"), want: `line 4: the list in column "history" ` + repeats + ` line of the user "W1"`},
		{recBole + "1\t2\t3\t5\n1\t2 3\t4\t6\n", prefixes, repeats},
		{recBole + "1\t2 3 4\t5\t7\n1\t2\t3\t5\n1\t2 3\t4\t6\n", prefixes, repeats},
		{content: "user,history\nu,1 2 3\nu,2 3 4\nu,3 4 5\n", want: repeats},
		{content: "1 2\n1 2 3\n1 2 3 4\n", want: repeats},
		{content: "user,items,time\nu,a,1\nu,a b,2\nu,a b c,3\n", want: repeats},
		{content: strings.Repeat(`{"user":"u","events":[{"item":"a","time":1},{"item":"b","time":2}]}`+"\n", 2), want: repeats},
	})
	expectLogs(t, []reading{
		{content: "user,items,time\nu,a b,1\nu,a b,2\nu,a b,3\n", want: "u: a@1 b@1 a@2 b@2 a@3 b@3"},
		{content: "user,sequence\nu,a b\nu,c d\nu,a e\n", want: "u: a@0 b@0 c@0 d@0 a@0 e@0"},
		{"user,history,last\nu,a,0\nu,a b,1\n", dataset.Options{Where: []string{"last=1"}}, "u: a@0 b@0"},
	})
}
