"""Retention: should this memory be kept?"""
