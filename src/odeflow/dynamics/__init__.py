"""Vector fields: modules called as `field(t, x)` or `field(t, x, context)`."""
