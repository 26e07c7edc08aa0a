"""What every layer shares: errors, the runtime, flat tables, zeros and prices."""
