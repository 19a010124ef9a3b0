from ebbing.kernels.hit_fields import HitFacts, HitRules, JudgedHits
from ebbing.kernels.interface import Floats

def judge_hits(facts: HitFacts, similarity: Floats, rules: HitRules, /) -> JudgedHits: ...
