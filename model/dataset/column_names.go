package dataset

import (
	"regexp"
	"strings"
	"unicode"
)

// The usual names, as plainName gives them. A name in an earlier group wins
// over one in a later group; two in one group are a question for the user.
var (
	usualUsers = [][]string{
		{"userid", "uid", "customerid", "visitorid", "reviewerid", "memberid", "clientid", "accountid"},
		{"user", "customer", "visitor", "username"},
		{"sessionid", "session"},
	}
	usualItems = [][]string{
		{"itemid", "iid", "productid", "sku", "stockcode", "asin", "articleid", "movieid", "videoid", "trackid", "songid", "bookid", "sequenceitemids", "itemidlist"},
		{"item", "product", "article", "movie", "parentasin"},
		{"itemids", "items", "itemsequence", "history", "sequence"},
	}
	usualTimes = [][]string{
		{"timestamp", "ts", "datetime", "eventtime", "eventtimestamp", "unixtime", "unixreviewtime", "invoicedate", "sequencetimestamps", "timestamplist"},
		{"time", "date", "createdat", "eventdate", "orderdate", "tdat"},
		{"timestamps", "times"},
	}
	possibleTime = regexp.MustCompile(`(?i)time|date|[_ .](at|ts)$|^(day|when)$`)
)

// plainName makes "User ID", "user_id" and "userId" one name.
func plainName(name string) string {
	if base, kind, typed := strings.Cut(name, ":"); typed && recBoleType.MatchString(kind) {
		name = base
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

var (
	recBoleType = regexp.MustCompile(`(?i)^\s*(token|float)(_seq)?$`)
	wordStart   = regexp.MustCompile(`([a-z])([A-Z])`)
	listName    = regexp.MustCompile(`(?i)^sequence[_ ]|[_ ](list|sequence|seq)(:|$)|^(item[_ ]?ids|items|history|sequence|timestamps|times|ratings|actions)$`)
)

// isListName says whether a table's column holds a list in each cell, as Meta's sequence_item_ids does.
// A playlist is one item.
func isListName(name []byte) bool {
	return listName.Match(wordStart.ReplaceAll(name, []byte("${1}_$2")))
}
