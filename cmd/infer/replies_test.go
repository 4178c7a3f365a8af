package main

import "testing"

func TestACSVCellStaysText(t *testing.T) {
	for text, want := range map[string]string{
		"Mug":              "Mug",
		"-5":               "-5",
		"a-b":              "a-b",
		"=1+1":             "'=1+1",
		"a;b":              `"a;b"`,
		"a;=2+2":           `"a;'=2+2"`,
		`a; "@b";-c`:       `"a;' ""@b"";'-c"`,
		"a;'=2":            `"a;''=2"`,
		"a\t=2+2":          "a =2+2",
		"a\r\n=2+2":        "a  =2+2",
		"\t=2+2":           "' =2+2",
		"\x00\x1b=2\u009b": "'=2",
		" é ":              `" é "`,
	} {
		if got := textCell(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
