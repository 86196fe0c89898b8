"""The store on PostgreSQL. Imported only when a URL names one."""
