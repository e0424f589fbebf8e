module github.com/viewfold/viewfold/bench

go 1.26.8
