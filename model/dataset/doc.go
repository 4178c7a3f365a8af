// Package dataset turns logs of who did what and when into one history for each user, and holds out the events that
// a model is evaluated on.
//
// [Read] takes files and folders: CSV and other tables, lines of a user and then items, JSON Lines and Parquet. It
// recognises each file's format and the usual column names, so the zero [Options] often do. [FromEvents] takes events
// that are already in memory. Both give a [Log], in which users and items are numbered and each [History] is in order
// of time. [Log.Split] then divides it into events to train on and cases to evaluate, which is what package train takes.
//
// A file that can be read in two ways is not guessed at. The error names the value and the field of Options that
// settles it, as in Options.DateOrder=dmy. Show the log's [Summary] to whoever runs the program: it says which columns
// were taken and what was left out.
//
// A model stores the options that its log was read with, and [Remembered] returns them, so that the next log is read
// in the same way.
//
// Ids are text and stay text: 0108775 and 108775 are two items.
package dataset
