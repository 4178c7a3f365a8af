package parquet

import (
	"errors"

	"github.com/parquet-go/parquet-go"
)

// guardedPages steps over the empty V2 pages that Arrow writes in a list, on which the library panics. If such a page did
// have values, the chunk ends short of its count.
type guardedPages struct{ pages parquet.Pages }

func (g guardedPages) read() (page parquet.Page, err error) {
	const mostInARow = 8
	try := func() (returned bool) {
		defer func() { _ = recover() }()
		page, err = g.pages.ReadPage()
		return true
	}
	for range mostInARow {
		if try() {
			return page, err
		}
	}
	return nil, errors.New("its pages cannot be decoded")
}

func (g guardedPages) close() { _ = g.pages.Close() }

// pageSource is one column's pages in one row group. Nothing is read after an error.
type pageSource interface {
	read() (parquet.Page, error)
	close()
}

// pagesAhead has another core decompress and decode the next pages, which is about half of the work on a row group.
type pagesAhead struct {
	ready chan decodedPage
	stop  chan struct{}
}

type decodedPage struct {
	page parquet.Page
	err  error
}

func readAhead(source pageSource) pagesAhead {
	a := pagesAhead{make(chan decodedPage, 2), make(chan struct{})}
	go func() {
		defer close(a.ready)
		defer source.close()
		for {
			page, err := source.read()
			if a.ready <- (decodedPage{page, err}); err != nil {
				return
			}
			select {
			case <-a.stop:
				return
			default:
			}
		}
	}()
	return a
}

func (a pagesAhead) read() (parquet.Page, error) {
	next := <-a.ready
	return next.page, next.err
}

// close waits until the file is no longer read.
func (a pagesAhead) close() {
	close(a.stop)
	for unread := range a.ready {
		parquet.Release(unread.page)
	}
}
