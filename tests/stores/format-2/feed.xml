<?xml version="1.0" encoding="utf-8"?>
<!-- generation 11 -->
<feed xmlns="http://www.w3.org/2005/Atom">
<id>urn:nightwheel:72e8817f3d2a</id>
<title>Format 2</title>
<author><name>Format 2</name></author>
<updated>2026-12-26T07:55:51.213Z</updated>
<link href="index.html"/>
<entry>
<id>urn:nightwheel:72e8817f3d2a:2026-06-04</id>
<title>2026-06-04: complete</title>
<updated>2026-12-26T07:55:51.172Z</updated>
<link href="nights/2026-06-04/index.html"/>
<summary>2 files; 0 of 1 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:72e8817f3d2a:2026-06-03</id>
<title>2026-06-03: complete</title>
<updated>2026-12-26T07:55:50.993Z</updated>
<link href="nights/2026-06-03/index.html"/>
<summary>2 files; 0 of 1 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:72e8817f3d2a:2026-06-02</id>
<title>2026-06-02: complete</title>
<updated>2026-12-26T07:55:50.896Z</updated>
<link href="nights/2026-06-02/index.html"/>
<summary>2 files; 0 of 1 jobs failed.</summary>
</entry>
</feed>