"""Binning, trees, rounds, ensembles, online trees and blending: arrays in and out."""
