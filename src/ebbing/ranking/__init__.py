"""Ranking: which memories should surface?"""
