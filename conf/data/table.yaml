name: table
path: null
val_path: null
test_path: null
columns: null  # by default, every column that suits
context: []
target: null
batch_size: auto
val_share: 0.1
test_share: 0.1
split_seed: 0
# Only for files that are ambiguous:
delimiter: null  # comma, semicolon, tab, bar or space
decimal: null  # point or comma
header: null  # its line number, or 0 for none
encoding: null
sheet: null
missing: []  # more words or numbers that mean "missing"
