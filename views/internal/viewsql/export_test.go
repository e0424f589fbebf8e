package viewsql

// MostRoots lets a test make a flood out of few rows.
var MostRoots = &mostRoots
