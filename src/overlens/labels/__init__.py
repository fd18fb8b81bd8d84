"""Vectors and labelled data sets, in and out."""
