"""What every job needs: a store, somebody who acts, and somewhere to send warnings."""
