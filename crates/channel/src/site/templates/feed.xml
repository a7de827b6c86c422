<?xml version="1.0" encoding="utf-8"?>
<!-- generation {{ generation }} -->
<feed xmlns="http://www.w3.org/2005/Atom">
<id>urn:nightwheel:{{ id }}</id>
<title>{{ site.title }}</title>
<author><name>{{ site.title }}</name></author>
<updated>{{ updated }}</updated>
<link href="index.html"/>
{%- for entry in nights %}{% set night = entry.night %}
<entry>
<id>urn:nightwheel:{{ id }}:{{ night.date }}</id>
<title>{{ night.date }}: {{ night.label }}</title>
<updated>{{ night.updated }}</updated>
<link href="nights/{{ night.date }}/index.html"/>
<summary>{{ night.files }} files; {{ night.failed }} of {{ night.jobs }} jobs failed{% if entry.failed_jobs %}: {{ entry.failed_jobs | join(", ") }}{% endif %}.{% if entry.yank_reasons %} Yanked: {{ entry.yank_reasons | join("; ") }}{% endif %}</summary>
</entry>
{%- endfor %}
</feed>
