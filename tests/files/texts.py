"""Four rows as a CSV file, with the values and labels that it holds."""

import numpy as np

VALUES = np.float32([[0.5, -1.25, 1234.5], [2, 0.125, -7.75], [-3.5, 4.5, 0.25], [1.5, 0, 8]])
LABELS = ["busy", "free", "free", "busy"]
CSV = """\
id,timestamp,f0,f1,f2,label
17,2024-03-01 10:00,0.5,-1.25,1234.5,busy
4,2024-03-01 10:05,2,0.125,-7.75,free
9,2024-03-01 10:10,-3.5,4.5,0.25,free
2,2024-03-01 10:15,1.5,0,8,busy
"""
