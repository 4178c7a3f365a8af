package dataset

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/transducer/transducer/internal/mounts"
	"github.com/transducer/transducer/model/dataset/internal/schema"
)

// jobMarker matches what Spark and Hadoop leave beside their output, and a wildcard then names.
var jobMarker = regexp.MustCompile(`^_(SUCCESS|(common_)?metadata|temporary|(committed|started)_.*)$|^\..*\.crc$`)

// versionedTables keep deleted and replaced rows in their files, which only their own readers can tell.
var versionedTables = map[string]string{"_delta_log": "Delta Lake", ".hoodie": "Hudi"}

// fileFinder lists the files of a log.
type fileFinder struct {
	mounts  mounts.Table
	files   []string
	mounted map[string]bool         // the paths in mounts that were met
	bySize  map[int64][]fs.FileInfo // of the files and folders that were met
	commits map[string]commits      // of each folder
	stale   []string
}

// findFiles finds a mistyped last name before the first file has been read.
func findFiles(ctx context.Context, table mounts.Table, paths []string, summary *Summary) ([]string, error) {
	if len(paths) == 0 {
		return nil, errors.New("no log was named")
	}
	f := fileFinder{mounts: table, mounted: map[string]bool{}, bySize: map[int64][]fs.FileInfo{}, commits: map[string]commits{}}
	for _, path := range paths {
		if name := filepath.Base(path); len(paths) > 1 && jobMarker.MatchString(name) {
			continue
		}
		if err := f.add(ctx, path); err != nil {
			return nil, err
		}
	}
	if len(f.files) == 0 {
		return nil, fmt.Errorf("%s has no files to read; names that start with _ or a dot are skipped", paths[0])
	}
	if f.stale != nil {
		summary.Notes = append(summary.Notes, fmt.Sprintf("skipped %s that their job did not commit, or later removed: %s", count(len(f.stale), "file"), firstFew(f.stale)))
	}
	return f.files, nil
}

func stat(table mounts.Table, path string) (fs.FileInfo, error) {
	info, err := table.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, mounts.Cause(err))
	}
	return info, nil
}

func (f *fileFinder) add(ctx context.Context, path string) error {
	info, err := stat(f.mounts, path)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if f.mounted[path] || slices.ContainsFunc(f.bySize[info.Size()], func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return fmt.Errorf("%s is named twice, which would double its events", path)
	}
	if f.mounts.Has(path) {
		f.mounted[path] = true
	} else {
		f.bySize[info.Size()] = append(f.bySize[info.Size()], info)
	}
	if info.IsDir() {
		return f.addFolder(ctx, path)
	}
	stale, err := f.isStale(path)
	if stale {
		f.stale = append(f.stale, path)
	} else {
		f.files = append(f.files, path)
	}
	return err
}

func (f *fileFinder) addFolder(ctx context.Context, path string) error {
	entries, err := f.mounts.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if kind, versioned := versionedTables[entry.Name()]; versioned {
			return fmt.Errorf("%s is a %s table, whose files also hold deleted and replaced rows; export it as plain Parquet", path, kind)
		}
	}
	for _, entry := range entries {
		if name := entry.Name(); name[0] != '_' && name[0] != '.' {
			if err := f.add(ctx, f.mounts.Join(path, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// commits is what Databricks notes in a folder: a failed or overwritten job's files stay there for days.
type commits struct {
	unfinished map[string]bool // by the job's id
	removed    map[string]bool // by the file's name
}

var jobID = regexp.MustCompile(`-tid-(\d+)-`)

func (f *fileFinder) isStale(path string) (bool, error) {
	folder, name := f.mounts.Dir(path), filepath.Base(path)
	job := jobID.FindStringSubmatch(name)
	if job == nil {
		return false, nil
	}
	found, known := f.commits[folder]
	if !known {
		var err error
		if found, err = readCommits(f.mounts, folder); err != nil {
			return false, err
		}
		f.commits[folder] = found
	}
	return found.unfinished[job[1]] || found.removed[name], nil
}

func readCommits(table mounts.Table, folder string) (commits, error) {
	found := commits{map[string]bool{}, map[string]bool{}}
	entries, err := table.ReadDir(folder)
	if err != nil {
		return found, err
	}
	for _, entry := range slices.Backward(entries) { // so _started_ comes before _committed_
		if job, started := strings.CutPrefix(entry.Name(), "_started_"); started {
			found.unfinished[job] = true
		} else if job, committed := strings.CutPrefix(entry.Name(), "_committed_"); committed {
			delete(found.unfinished, job)
			text, err := fs.ReadFile(table, table.Join(folder, entry.Name()))
			if err != nil {
				return found, err
			}
			var commit struct{ Removed []string }
			_ = json.Unmarshal(text, &commit) // an empty marker removes nothing
			for _, name := range commit.Removed {
				found.removed[name] = true
			}
		}
	}
	return found, nil
}

// partitionsOf reads the key=value folders in a file's path, the innermost first. Year, month and day also make a date.
func partitionsOf(path string) (partitions []schema.Partition) {
	values := map[string]string{}
	for _, folder := range slices.Backward(strings.Split(filepath.ToSlash(filepath.Dir(path)), "/")) {
		key, value, isPartition := strings.Cut(folder, "=")
		if !isPartition || key == "" {
			continue
		}
		if unescaped, err := url.PathUnescape(value); err == nil {
			value = unescaped
		}
		if value == "__HIVE_DEFAULT_PARTITION__" {
			value = ""
		}
		partitions, values[strings.ToLower(key)] = append(partitions, schema.Partition{Key: key, Value: value}), value
	}
	if values["year"] != "" && values["month"] != "" && values["day"] != "" {
		partitions = append(partitions, schema.Partition{Key: "date", Value: values["year"] + "-" + values["month"] + "-" + values["day"]})
	}
	return partitions
}
