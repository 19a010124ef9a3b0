"""The bases of the parameter records in interface.py, which hold their numbers as C structs.

Reading each field by name on every call would double the time of a scalar call, so it is done once.
"""


cdef class UnpackedWeights:
    def __post_init__(self):
        self.values = vars(self)


cdef class UnpackedShape:
    def __post_init__(self):
        if not isinstance(self.kind, (<object>CurveKind)):
            raise ValueError(f"{self.kind!r} is no kind of curve")
        self.values = vars(self)


cdef class UnpackedPolicy:
    def __post_init__(self):
        self.shape_by_name = {name: <UnpackedShape?>shape for name, shape in self.shapes.items()}
        self.fallback_shape = (<UnpackedShape?>self.fallback).values
        self.untyped_shape = (<UnpackedShape?>self.untyped).values
        if self.weights is None:
            self.blend = Blend(
                is_on=False, similarity=1.0, recency=1.0, importance=0.0, baseline=0.0
            )
        else:
            self.blend = {"is_on": True, "baseline": 0.0} | vars(self.weights)
