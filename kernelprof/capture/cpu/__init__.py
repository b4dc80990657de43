"""Which vector units a running program uses: by sampling its code, and by hardware counters."""
