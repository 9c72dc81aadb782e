// Package faults holds tests only. Each puts a consumer on real servers, makes
// one thing go wrong, and checks the rows that its handlers wrote.
//
// In them "A1" is event number 1 of entity A.
package faults
